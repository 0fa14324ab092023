import sys

from riata.command import main

sys.exit(main())
