"""The modules from which programs import some layers."""
