from smapdask.cli.main import main

raise SystemExit(main())
