"""Detection in IQ samples. `detector.py` chains the steps."""
