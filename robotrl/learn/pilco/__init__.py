"""PILCO (Deisenroth and Rasmussen 2011): learn the dynamics, and improve the controller in that model."""
