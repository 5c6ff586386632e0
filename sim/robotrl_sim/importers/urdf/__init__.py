"""Read a URDF, or the xacro that expands to one, into a Drawing."""
