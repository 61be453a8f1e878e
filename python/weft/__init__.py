"""weft as a back end of JAX: run a script with JAX_PLATFORMS=weft."""
