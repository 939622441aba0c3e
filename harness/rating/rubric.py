"""What explanations are rated on."""

DIMENSIONS = ("reasonability", "logic", "fluency")
GRADES = ("1", "2", "3", "4", "5")
