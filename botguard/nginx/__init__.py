"""Turning rules into nginx configuration, and making it live safely."""
