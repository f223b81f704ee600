"""Passes over instruction lists: control flow, liveness, allocation, waits and NOPs."""
