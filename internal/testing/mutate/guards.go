package main

// A mutant may send what it should not. So name only tests whose dialer or
// transport leads to their own servers, whatever the address.
var guards = []guard{
	// Discovery.
	{
		"the domain check", "discovery/dialect.go",
		"domain.Kind() == reading.KindString && r.Company.Domain != host", "false && domain.Kind() == reading.KindString && r.Company.Domain != host",
		"discovery TestADocumentNamingAnotherHostIsRefusedWithBoth",
	},
	{
		"the well-known path", "discovery/dialect.go",
		"\tr.CheckLocation()\n", "",
		"discovery TestAfterARedirectTheCompanyIsTheFinalHost",
	},
	{
		"the issuer's own name", "discovery/issuer.go",
		"got.Kind() == reading.KindString && got.TextOrEmpty() != issuer", "false && got.Kind() == reading.KindString && got.TextOrEmpty() != issuer",
		"discovery TestAnIssuerIsKeptAndComparedExactly TestDiscoveryAndTheValidatorShareTheirRules",
	},
	{
		"the protected_resources check", "discovery/issuer.go",
		"resources.Kind() == reading.KindArray &&", "false && resources.Kind() == reading.KindArray &&",
		"discovery TestDiscoveryAndTheValidatorShareTheirRules",
	},
	{
		"no answer is not no issuer", "discovery/issuer.go",
		"if !metadata.Exists() && !notFound {", "if !metadata.Exists() && !notFound {\nr.inquiry.failure = nil",
		"discovery TestAKnownIssuerIsDroppedOnlyByASuccessfulDiscovery",
	},
	{
		"a version document's host", "discovery/choose.go",
		`host != "" && guard.Authority(u) != host`, `false && host != "" && guard.Authority(u) != host`,
		"discovery TestAVersionDocumentHasToBeTheCompanysOwn",
	},
	{
		"a version document's version", "discovery/choose.go",
		"version != o.version", "false && version != o.version",
		"discovery TestAVersionDocumentHasToBeTheCompanysOwn",
	},

	// The network. These tests have an in-memory network, or no network at all.
	{
		"the address guard", "internal/wire/guard/dial.go",
		"return !addr.IsValid() || classifier.SafeAddr(addr) != nil", "return false",
		"internal/wire/guard TestRefusedAddressNeverReachesTheDialer",
	},
	{
		"HTTPS only", "internal/wire/guard/url.go",
		`u.Scheme != "https"`, `false && u.Scheme != "https"`,
		"internal/wire/guard TestGetRefusesABadRedirectBeforeContactingIt TestRefusedRequestIsNotSentAndItsBodyIsClosed",
	},
	{
		"no redirect with secrets", "internal/wire/guard/network.go",
		"CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }", "",
		"operations TestAnApprovalFollowsNoRedirect",
	},
	{
		"no resend once written", "internal/wire/guard/once.go",
		"a.wrote.Load() || a.interrupted()", "a.interrupted()",
		"internal/wire/guard TestServerNeverSeesAnAttemptTwice",
	},
	{
		"no resend while it may be being written", "internal/wire/guard/once.go",
		"a.wrote.Load() || a.interrupted()", "a.wrote.Load()",
		"internal/wire/guard TestCancelledInTheMiddleOfAWriteIsPossiblyProcessed TestCancelChannelInTheMiddleOfAWriteIsPossiblyProcessed",
	},

	// The path of a request.
	{
		"the destination check", "internal/lifecycle/destination/destination.go",
		"case host != s.Company.Domain:", "case false:",
		"poppy TestAnUnlistedURLIsRefusedBeforeAConnectionOpens",
	},
	{
		"no token on pages", "internal/lifecycle/destination/destination.go",
		"return d.Kind >= Endpoint && !d.NoToken", "return d.Kind >= Page && !d.NoToken",
		"poppy TestEachDestinationGetsWhatIsItsDueAndNoMore",
	},
	{
		"no token at the tasks endpoint", "internal/lifecycle/destination/site.go",
		"Destination{NoToken: true}", "Destination{}",
		"poppy/tasks TestCoverageCarriesNoTokenEvenWhenSignedIn",
	},
	{
		"no redirect from an API", "internal/lifecycle/pipeline/redirect.go",
		" || c.to.Kind >= destination.Endpoint", "",
		"poppy TestAnAPIsRedirectIsNotFollowedUnderAnyClient",
	},
	{
		"no secret in a redirect", "internal/lifecycle/pipeline/echoes.go",
		" || c.echoes(location)", "",
		"internal/testing/conformance TestARedirectThatPutsASecretInAURLIsNotPassedOn",
	},
	{
		"a write is not retried", "internal/lifecycle/pipeline/retry.go",
		"(c.repeat != ByMethod || guard.NotSent(err))", "true",
		"poppy TestAWriteWhoseAnswerIsLostIsSentOnceAndIsUnknown",
	},
	{
		"the wait after a 429", "internal/lifecycle/pipeline/attempt.go",
		"c.Path.Cooldowns.Note(c.Context, server, user, resp)", "",
		"poppy TestALongRetryAfterIsReturnedAndHoldsThatUserAlone",
	},
	{
		"a wait outlasts its process", "internal/lifecycle/cooldown/cooldown.go",
		"t.save(ctx, server, user, w)", "",
		"poppy TestARetryAfterOutlastsTheProcessThatGotIt",
	},
	{
		"an ended Session is replaced once", "internal/lifecycle/pipeline/recovery.go",
		"countTry(&c.replacements, 1)", "countTry(&c.replacements, 2)",
		"poppy TestAnEndedSessionIsReplacedOnceAndKeepsItsSignIn",
	},

	// Identity.
	{
		"random User IDs", "internal/lifecycle/sessions/records.go",
		"Since: time.Now(), UserID: session.NewID()", "Since: time.Now(), UserID: company.Name",
		"internal/testing/conformance TestIDsAreStoredAndNeverDerivedFromTheUser",
	},
	{
		"a User ID for each Company", "internal/lifecycle/sessions/records.go",
		`user.Kind("company").Named(identifier)`, `user.Kind("company").Named("all")`,
		"poppy TestNoCompanySeesANameOrAnothersIDs",
	},
	{
		"a delegated key for each User ID", "internal/lifecycle/sessions/signing.go",
		"delegations.Get(ctx, v.wire.UserID,", "delegations.Get(ctx, v.session.user,",
		"poppy TestNoCompanySeesANameOrAnothersIDs",
	},
	{
		"no token in an anonymous Session", "internal/lifecycle/sessions/manager.go",
		"company.Issuer != nil && !spec.Anonymous", "company.Issuer != nil",
		"poppy TestAnAnonymousSessionSharesNothingAndCannotSignIn",
	},
	{
		"the delegation's expiry", "session/signer.go",
		"claims.IssuedAt.Unix() >= s.delegation.expires", "false && claims.IssuedAt.Unix() >= s.delegation.expires",
		"session TestAnExpiredDelegationSignsNothing",
	},

	// Sign-in.
	{
		"the iss check", "signin/direct.go",
		"iss[0] != p.issuer", "false && iss[0] != p.issuer",
		"signin TestACallbackIsCheckedBeforeItsCodeIsSent",
	},
	{
		"the state check", "signin/direct.go",
		"!p.answeredBy(callback)", "false && !p.answeredBy(callback)",
		"signin TestACallbackIsCheckedBeforeItsCodeIsSent",
	},
	{
		"the hosted user check", "poppy/hosted.go",
		"name != user", "false && name != user",
		"poppy TestAnothersBrowserIsRefusedAtBothEnds",
	},
	{
		"the device link's host", "signin/link.go",
		"guard.Within(guard.Authority(u), guard.Authority(own))", "own != nil",
		"signin TestDeviceLinksMustLeadToTheCompanyOrItsIssuer",
	},
	{
		"no sign-in where it is disabled", "signin/flow.go",
		"company.SignInDisabled", "false && company.SignInDisabled",
		"signin TestNoSignInStartsWithoutAnIssuerOrWhereItIsDisabled",
	},
	{
		"no prompt after a sign-out", "internal/lifecycle/grants/state.go",
		"{ return s.record.Ended }", `{ return "" }`,
		"poppy TestAfterASignOutOrADisconnectOnlyTheUserSignsInAgain",
	},

	// Refreshing and storing.
	{
		"the refresh lease", "internal/lifecycle/grants/refresh.go",
		"busy = r.Lease.Live() || r.Lease != nil && r.Lease.Sent &&", "busy = false &&",
		"poppy TestInstancesRefreshOneAtATime",
	},
	{
		"the lease's sent mark", "internal/lifecycle/grants/refresh.go",
		"r.Lease.Sent = r.Lease.Sent || sending", "",
		"poppy TestAHolderThatStallsAfterSendingIsWaitedFor",
	},
	{
		"no refresh on a lost lease", "internal/lifecycle/grants/refresh.go",
		"return errLeaseLost", "return nil",
		"poppy TestAHolderThatStallsBeforeSendingBlocksForALeaseAndThenSendsNothing",
	},
	{
		"save before use", "internal/lifecycle/grants/account.go",
		"\t\tr.Revision++\n", "r.Revision++\n_, _ = a.publish(r, before, started)\n",
		"poppy TestNoOtherCallerUsesATokenThatIsStillBeingSaved",
	},
	{
		"sealing is bound to its record", "internal/lifecycle/vault/seal.go",
		"slices.Concat(header, []byte(recordKey))", "header",
		"internal/lifecycle/vault TestWhatCannotBeOpenedIsNeverOverwrittenOrDeleted",
	},

	// Approvals.
	{
		"an action in doubt is not put to the User", "internal/lifecycle/approvals/propose.go",
		"case !other.Lease.Live():\n\t\t\treturn nil, &DoubtError{other}", "case !other.Lease.Live():",
		"poppy TestTheUserIsNotAskedAboutAnActionInDoubt",
	},
	{
		"an action in doubt is not approved afresh", "internal/lifecycle/approvals/deliver.go",
		"if rival == nil {", "if true {",
		"poppy TestAnActionInDoubtIsNeitherApprovedAfreshNorPutToTheUser TestAHolderThatStalledDoesNotSendBesideAnActionInDoubt",
	},
	{
		"a refusal does not settle a doubt", "operations/settle.go",
		"(!inDoubt || reply.settlesDoubt(opts.ExpiresAt))", "true",
		"operations TestSettleWeighsEachAnswerAgainstTheSendsBeforeIt",
	},
	{
		"a permission's cap on amounts", "internal/lifecycle/approvals/permission.go",
		"cmp.Or(p.MaxAmount, math.MaxInt64)", "math.MaxInt64",
		"poppy TestCapsHoldAcrossConcurrentInstances TestTheUserIsAskedWhereAPermissionDoesNotReach",
	},
	{
		"a permission's cap on approvals", "internal/lifecycle/approvals/permission.go",
		"p.Count < p.MaxCount", "true",
		"poppy TestCapsHoldAcrossConcurrentInstances TestTheUserIsAskedWhereAPermissionDoesNotReach",
	},
	{
		"a permission's check", "internal/lifecycle/approvals/permission.go",
		" || !coverage.Covered", "",
		"poppy TestTheUserIsAskedWhereAPermissionDoesNotReach TestTheUserIsAskedWhenACheckCannotTell",
	},
	{
		"the User is asked after a decline", "internal/lifecycle/approvals/index.go",
		"case e.Reason == Declined, e.Reason == Denied,", "case e.Reason == Denied,",
		"poppy TestTheUserIsAskedAfterARevisionADeclineOrADenial",
	},
	{
		"a confirmation's sign-in", "internal/lifecycle/approvals/account.go",
		"err == nil && now != shownUnder", "false && now != shownUnder",
		"poppy/tools TestAConfirmationIsNotSentUnderAnotherSignIn",
	},
	{
		"signed-out approval", "poppy/send.go",
		"ctx = pipeline.SignedOut(ctx)", "_ = pipeline.SignedOut(ctx)",
		"poppy TestTermsIssuedSignedOutAreApprovedSignedOut",
	},

	// The gate.
	{
		"a signed-in write waits", "internal/lifecycle/pipeline/gate.go",
		"if signedIn {", "if signedIn && false {",
		"poppy TestGate_EveryRoute",
	},
	{
		"what is marked consequential waits", "internal/lifecycle/pipeline/gate.go",
		"case c.to.Effect.Consequential:", "case false:",
		"poppy TestGate_WhichRequestsWait",
	},
	{
		"a consequential GET is not retried", "internal/lifecycle/pipeline/call.go",
		"if c.to.Effect.Consequential && c.repeat == Read {", "if false {",
		"poppy TestGate_EveryRoute",
	},
	{
		"expired documents are read again before a write", "internal/lifecycle/sessions/recheck.go",
		"time.Now().Before(v.Company.ExpiresAt) ||", "true ||",
		"poppy TestCompanyDropsOperations_WriteWaits",
	},
	{
		"no approval goes undeclared", "poppy/send.go",
		"case hasTerms && !view.Declares(operations.Extension()):", "case false:",
		"poppy TestCompanyDropsOperations_NoApprovalIsSent",
	},
	{
		"an approval stays in its version", "poppy/send.go",
		"case hasTerms && carrierIn(view) != carrier:", "case carrier == \"\":",
		"poppy/drafts TestUpgrade_ApprovalStaysInItsVersion",
	},
	{
		"two calls at once give one plain card", "internal/lifecycle/approvals/propose.go",
		"e.Repeat = max(e.Repeat, RepeatsPending)", "",
		"poppy TestRepeat_OnAnotherChannel",
	},
	{
		"an unconfirmed message meets no token", "poppy/conversation/unconfirmed.go",
		"if len(waiting.Messages) > 0 {", "if len(waiting.Messages) < 0 {",
		"poppy TestGate_ConversationStaysSignedOutUntilConfirmed",
	},

	// Channels.
	{
		"no cursor on a person's message", "poppy/conversation/outgoing.go",
		`m.Author == AI && m.ID == ""`, `m.ID == ""`,
		"internal/testing/conformance TestEveryPOSTHasItsOwnIDAndOnlyTheAgentsMessagesACursor",
	},
	{
		"only HTTPS links in a message", "poppy/conversation/wire.go",
		"onlyHTTPS(item.URL)", "item.URL",
		"internal/testing/conformance TestExtensionContentIsKeptToWhatIsListedAndSafeToShow",
	},
	{
		"the skill's digest", "poppy/tasks/skill.go",
		"got != info.Digest", "false && got != info.Digest",
		"poppy/tasks TestTheDigestIsCheckedBeforeAnythingElse",
	},
	{
		"an archive's paths", "poppy/tasks/internal/archive/tree.go",
		`case slices.Contains(parts, ".."):`, "case false:",
		"poppy/tasks/internal/archive TestUnsafeArchivesAreRefused",
	},
	{
		"the Poppy-Operation sid check", "poppy/web/browsertransport.go",
		"!slices.Contains(w.sids, sid) {\n\t\treturn \"\"", "false && !slices.Contains(w.sids, sid) {\n\t\treturn \"\"",
		"poppy/web TestAForgedOperationDoesNothing",
	},
	{
		"the join code's source", "poppy/web/join.go",
		"err != nil || !samePlace(landed, endpoint)", "err != nil || landed == nil",
		"poppy/web TestAPageWithoutTheJoinFormGetsAnErrorThatNamesTheCause",
	},
	{
		"one User's UCP IDs", "poppy/ucp/owned.go",
		"known == nil:", "false && known == nil:",
		"poppy/ucp TestOneUsersIDsAreNeverSentForAnother",
	},
	{
		"an older profile's host", "poppy/ucp/profile.go",
		" && !slices.Contains(trusted, guard.Authority(u))", " && trusted == nil",
		"poppy/ucp TestProfile_NextRelease",
	},
	{
		"no default is sent as consent", "poppy/ucp/consent.go",
		"cmp.Or(choice.Source, SourceBusiness)", "SourcePlatform",
		"poppy/ucp TestConsent_DefaultsAreShownAndNeverSentAsChoices",
	},
	{
		"no basket's key for a model", "poppy/tools/secrets.go",
		"s.baskets.Hide(s.text(text))", "s.text(text)",
		"poppy/tools TestHandles_NoKeyReachesTheModel",
	},
	{
		"a changed checkout is not paid", "poppy/ucp/deliver.go",
		"case !current.completable(v.Shown):", "case false:",
		"poppy/ucp TestChangedCheckoutIsNotCompleted",
	},
	{
		"the wrapper of tool results", "poppy/tools/result.go",
		"wrap(w.company, fitted)", "fitted",
		"poppy/tools TestAnUnrulyCompanyGetsNoApprovalAndNoSecret",
	},
	{
		"no bracket inside the wrapper", "poppy/tools/words.go",
		"piece = plaintext.Escape(r)", "",
		"poppy/tools TestAnUnrulyCompanyGetsNoApprovalAndNoSecret",
	},
	{
		"no token in a tool result", "internal/wire/redact/set.go",
		"text = strings.ReplaceAll(text, spelling, Redacted)", "_ = spelling",
		"poppy/tools TestAnUnrulyCompanyGetsNoApprovalAndNoSecret TestAnEchoIsScrubbedAcrossARefreshAndAtTheCut",
	},
	{
		"an extension's endpoint stands in its entry", "internal/lifecycle/destination/extension.go",
		"case !holdsString(entry.Fields, endpoint):", "case entry.Fields == nil:",
		"poppy TestClientFor_HostileEntries TestClientFor_WithdrawnEndpoint",
	},
	{
		"an extension's client stays at its endpoint", "internal/lifecycle/destination/extension.go",
		"case !listed.matches(host, u):", "case listed == nil:",
		"poppy TestClientFor_HostileEntries",
	},
	{
		"a yes ends with its sender", "poppy/send.go",
		"defer returned.Store(true)", "",
		"poppy TestSender_SessionLapsesWhenItReturns",
	},
}
