"""What ships inside a checkpoint. Modules are flat siblings that import each other as `from .name import Thing`."""
