"""Radio back ends behind one small interface."""
