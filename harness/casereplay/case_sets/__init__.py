"""Builds case sets, in which each closed case is split into a scene and an answer key.

The scene is all that an agent may see. The answer key holds the right outcome. Start reading at `build.py`.
"""
