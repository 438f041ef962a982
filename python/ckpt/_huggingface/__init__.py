"""What the plug-ins for Transformers and Accelerate are made of."""
