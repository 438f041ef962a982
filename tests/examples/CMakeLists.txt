ckpt_pytest(examples.train tools test_train.py)
