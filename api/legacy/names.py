"""Removed names that have an exact equivalent, each with a name for `pkgutil.resolve_name`."""

_OURS = "feedline.legacy.equivalents"


def _moved(home: str, names: str) -> dict[str, str]:
    """Names that `home` has, where "old=new" renames one."""
    return {e.partition("=")[0]: f"{home}:{e.rpartition('=')[2]}" for e in names.split()}


_NUMPY_RENAMED = """
    Inf=inf Infinity=inf NAN=nan NaN=nan PINF=inf alltrue=all bool8=bool_ bytes0=bytes_
    cfloat=complex128 clongfloat=clongdouble complex_=complex128 cumproduct=cumprod float_=float64
    infty=inf int0=intp longcomplex=clongdouble longfloat=longdouble mat=asmatrix object0=object_
    product=prod round_=round row_stack=vstack singlecomplex=complex64 sometrue=any str0=str_
    string_=bytes_ trapz=trapezoid typeDict=sctypeDict uint0=uintp unicode_=str_ void0=void
"""
_ABSTRACT_CLASSES = """
    AsyncGenerator AsyncIterable AsyncIterator Awaitable Callable Collection Container Coroutine
    Generator Hashable ItemsView Iterable Iterator KeysView Mapping MappingView MutableMapping
    MutableSequence MutableSet Reversible Sequence Set Sized ValuesView
"""

# By module. A dotted name is a method.
REMOVED: dict[str, dict[str, str]] = {
    "numpy": {
        **_moved("builtins", "complex float int object str unicode=str"),
        **_moved("numpy", _NUMPY_RENAMED),
        **_moved("numpy.exceptions", "AxisError ComplexWarning RankWarning TooHardError"),
        **_moved("numpy.exceptions", "VisibleDeprecationWarning"),
        **_moved(_OURS, "NINF NZERO PZERO alen asfarray asscalar in1d msort"),
        "math": "math",
        "warnings": "warnings",
    },
    "PIL": _moved("PIL", "PILLOW_VERSION=__version__"),
    "PIL.Image": _moved("PIL.Image", "ANTIALIAS=LANCZOS CUBIC=BICUBIC LINEAR=BILINEAR"),
    "base64": _moved("base64", "decodestring=decodebytes encodestring=encodebytes"),
    "collections": _moved("collections.abc", _ABSTRACT_CLASSES),
    "configparser": _moved(
        "configparser",
        "SafeConfigParser=ConfigParser RawConfigParser.readfp=RawConfigParser.read_file",
    ),
    "inspect": _moved(_OURS, "ArgSpec getargspec"),
    "threading": _moved("threading", "Thread.isAlive=Thread.is_alive"),
    "time": _moved("time", "clock=process_time"),
}
