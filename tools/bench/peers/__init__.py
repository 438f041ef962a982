"""Measures libckpt beside other checkpoint libraries. tools/bench/peers.sh installs and runs it.

Each system lives in a process of its own, and the systems take turns in an order that rotates, so
that the machine's drift falls on all alike. Every restored byte is compared with its source.
"""
