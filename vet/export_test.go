package vet

// RunDenyListOnly runs the first check and no other.
func RunDenyListOnly(text string) Problems {
	var r report
	checkDenyList(text, &r)
	return r.sortProblems()
}

// RunAllowListOnly runs the allow-list check without the deny-list check.
func RunAllowListOnly(text string, names *Names) Problems {
	var r report
	if code := expandSource(text, names, &r); code != nil {
		checkAllowList(code, Env{Names: names}, &r)
	}
	return r.sortProblems()
}
