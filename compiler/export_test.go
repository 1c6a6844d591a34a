package compiler

func init() { verifyEveryPass = true }
