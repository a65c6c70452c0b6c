from signa_scale.cli import main

main()
