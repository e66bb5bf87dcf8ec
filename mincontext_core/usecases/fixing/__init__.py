"""The parts of `fix`: what to try, whether it holds, and whether it does harm."""
