from set_lm.cli.main import main

raise SystemExit(main())
