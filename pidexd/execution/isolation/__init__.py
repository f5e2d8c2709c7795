"""What an untrusted lane or a proof may read, inherit and reach."""
