"""What a one-parameter chain does, by quadrature and transition matrix."""
