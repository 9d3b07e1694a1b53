"""Recording a radio as SigMF, and playing it back."""
