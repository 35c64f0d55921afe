"""What lies between a specimen and its grey values: masks, flaws, blur and noise."""
