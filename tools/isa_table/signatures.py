def stub(): return ""
