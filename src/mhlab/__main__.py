import sys

from mhlab.cli import main

sys.exit(main())
