"""Plans: what the first run of a program works out, so that later runs need not."""
