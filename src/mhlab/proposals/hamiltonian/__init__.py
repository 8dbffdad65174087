"""Hamiltonian Monte Carlo: the move, and its adaptation."""
