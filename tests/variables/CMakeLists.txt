ckpt_suites(variables variables ckpt_variables)
