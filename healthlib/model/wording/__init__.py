"""The sentence that goes with a verdict. It is made when the verdict is told, from the verdict alone."""
