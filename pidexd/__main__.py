from pidexd.cli.main import main

raise SystemExit(main())
