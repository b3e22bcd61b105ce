"""Peers, as levers that silence the surface and add a term of their own."""
