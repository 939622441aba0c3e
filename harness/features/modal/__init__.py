"""The contexts of modal verbs, and the rules that they give."""
