import sys

if not __package__:  # Run by its path, as the ProxyCommand does.
    from pathlib import Path

    sys.path[0] = str(Path(__file__).parents[1])

from gsharectl.cli import main

sys.exit(main())
