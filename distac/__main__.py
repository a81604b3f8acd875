from distac.cli import main

main()
