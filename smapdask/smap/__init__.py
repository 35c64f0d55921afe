"""3D SMAP, as passes over blocks."""
