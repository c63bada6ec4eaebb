"""Decoding, checking, generating and augmenting images."""
