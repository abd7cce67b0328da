def test_a_forest_s_tree_is_introduced_once(loans, run):
    run("fit loans.csv --target bad --trees 3 --max-depth 1 --cv 0 -o model.npz")
    assert run("show model.npz --tree 1").out.count("Tree 1 of a forest of 3") == 1
