kernsmith_test(ir_test ks_codegen)
