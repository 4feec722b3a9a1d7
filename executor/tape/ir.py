class NotTraceable(Exception):
    pass
