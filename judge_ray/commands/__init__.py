"""One file for each verb. Only this code knows more than one stage."""
