package install

import (
	"testing"
	"time"

	"github.com/kernlet/kernlet/cmd/kernlet/e2e/harness"
)

const certificateSteps harness.Steps = "testdata/certificates.sh"

// Certificates live for 30 seconds here, so the node outlives its first ones.
func TestCertificateRotation(t *testing.T) {
	lifetime := harness.Scale(30 * time.Second).String()
	s := harness.Own(t, "certs", "none", "CONTROLLER_FLAGS=--cluster-signing-duration="+lifetime, "NS=default")
	s.Start(certificateSteps.Call("approve_serving_certificates"))
	s.Expect(certificateSteps.Call("outlive_first_certificates"),
		"still a member\nok\nok\n600\n600")
	s.Expect(certificateSteps.Call("renew_without_runtime"), "renewed, while healthz is 503")
}
