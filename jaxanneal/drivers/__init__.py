"""Drivers scan a kernel over temperatures. They know the kernel protocol, and nothing of spins."""
