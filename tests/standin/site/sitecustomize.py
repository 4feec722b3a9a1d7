"""Puts the stand-in beneath CuPy when that is first imported, in any process that has this path."""

import sys
from importlib.machinery import PathFinder


class CupyFinder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        spec = PathFinder.find_spec(name, path) if name == "cupy" else None
        if spec is not None:
            load = spec.loader.exec_module

            def load_on_the_standin(cupy):
                from tests.standin import driver, libraries

                driver.install()
                libraries.install_cublas()
                load(cupy)
                libraries.install_in(cupy)

            spec.loader.exec_module = load_on_the_standin
        return spec


sys.meta_path.insert(0, CupyFinder)
