from gsharectl.parser.options import Add


def declare(add: Add) -> None:
    add("capacity", "catalog.capacity", "show the GPU models, their prices and what is free")
    add("presets", "catalog.presets", "list the amounts of CPUs and memory on offer")
