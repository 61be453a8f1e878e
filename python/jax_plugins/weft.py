"""JAX finds its plug-ins in this namespace."""

from weft._backend import initialize

__all__ = ["initialize"]
