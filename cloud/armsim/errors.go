package armsim

import (
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/azpool/azpool/internal/world"
)

type armError = world.Error

// maxMessage keeps an error that quotes a name from growing with the request.
const maxMessage = 2048

func refuse(status int, code, format string, args ...any) *armError {
	message := fmt.Sprintf(format, args...)
	return &armError{Status: status, Code: code, Message: message[:min(len(message), maxMessage)]}
}

func invalidParameter(target, format string, args ...any) *armError {
	fault := refuse(http.StatusBadRequest, "InvalidParameter", format, args...)
	fault.Target = target
	return fault
}

// isAbsent reports that a resource is missing from a group that exists.
func isAbsent(fault *armError) bool {
	return fault != nil && (fault.Code == "ResourceNotFound" || fault.Code == "NotFound")
}

// gatewayCodes are those that ARM gives itself, in one form for every provider.
var gatewayCodes = map[string]bool{
	"AuthenticationFailed": true, "AuthorizationFailed": true, "GatewayTimeout": true, "InvalidRequestContent": true,
	"InvalidResourceType": true, "LinkedAuthorizationFailed": true, "MethodNotAllowed": true, "ParentResourceNotFound": true,
	"RequestDisallowedByPolicy": true, "RequestEntityTooLarge": true, "ResourceGroupNotFound": true, "ResourceNotFound": true,
	"ScopeLocked": true, "SubscriptionNotFound": true, "SubscriptionRequestsThrottled": true, "UnsupportedMediaType": true,
}

func errorObject(fault *armError) object {
	body := object{"code": fault.Code, "message": fault.Message}
	body.set("target", fault.Target)
	return body
}

// fail replaces the reply with an error in its provider's form.
func (x *exchange) fail(fault *armError, now time.Time) {
	x.status = fault.Status
	x.setRetryAfter(fault.RetryAfter)
	body := errorObject(fault)
	switch {
	case x.provider == providerAKS && fault.Code == "ParentResourceNotFound":
		body["code"] = "ResourceNotFound" // aks-error-busy-409:30
	case gatewayCodes[fault.Code]:
	case x.provider == providerAKS:
		// No wrapper: aks-error-busy-409:13 and :14.
		body["details"], body["subcode"] = nil, ""
		if fault.Code == "NotFound" {
			body["subcode"] = "GetAgentPool_NotFound"
			body["details"] = []any{object{"code": "Unspecified", "message": "rpc error: code = NotFound desc = Agent Pool not found"}}
		}
		x.body = encode(body)
		return
	case x.provider == providerNetwork:
		addNetworkDetails(body)
	case fault.Status == http.StatusTooManyRequests && fault.Target != "":
		addThrottlingDetails(body, fault, now)
	}
	x.body = encode(object{"error": body})
}

// addNetworkDetails follows public-ip-crud-etag:8 and network-error-429-out-of-order:27.
func addNetworkDetails(body object) {
	details := []any{}
	switch message := body.text("message"); body.text("code") {
	case "PreconditionFailed":
		if strings.Contains(message, "if-match") {
			details = append(details, object{"code": "PreconditionFailedEtagMismatch", "message": message})
			body["message"] = "Precondition failed."
		}
	case "RetryableError":
		details = append(details, object{"code": "ReferencedResourceNotProvisioned", "message": message})
		body["message"] = "A retryable error occurred."
	}
	body["details"] = details
}

// addThrottlingDetails gives Compute's 429 its detail, whose message is JSON. See
// https://learn.microsoft.com/troubleshoot/azure/virtual-machines/windows/troubleshooting-throttling-errors.
func addThrottlingDetails(body object, fault *armError, now time.Time) {
	window := object{"operationGroup": fault.Target, "startTime": computeTime(now), "endTime": computeTime(now.Add(fault.RetryAfter))}
	body.remove("target")
	body["details"] = []any{object{"code": "TooManyRequests", "target": fault.Target, "message": string(encode(window))}}
}
