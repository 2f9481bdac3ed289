"""Questions with known answers: reading them, marking samples, and comparing settings."""
