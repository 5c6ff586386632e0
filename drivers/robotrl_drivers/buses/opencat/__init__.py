"""A Petoi Bittle or Nybble, through the OpenCat firmware that it comes with."""
