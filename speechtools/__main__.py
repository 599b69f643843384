from speechtools.cli.main import main

main()
