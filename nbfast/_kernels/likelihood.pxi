# The negative binomial likelihood of one observation, with variance mu + alpha mu^2 and r = 1 / alpha:
#
#     ln P(y) = [lnGamma(y + r) - lnGamma(r) - y ln r - ln y!] + y ln mu - (y + r) ln(1 + alpha mu)
#
# The part outside the bracket is linear in (y, 1). So an observation is given as a weighted count and a
# weight: (w y, w) for a weighted sample, (0, w) for w zeros, and (y, 0) for what a count adds to a zero.


cdef struct Term:
    vec spread     # ln(1 + alpha mu)
    vec loss       # (count + weight r) spread
    vec score      # first derivative by ln mu
    vec fisher     # expected information of one unit of weight
    vec curvature  # observed information
    vec shrink     # 1 / (1 + alpha mu)


cdef inline Term nb_term(vec count, vec weight, vec mu, vec alpha, vec r) noexcept nogil:
    cdef Term term
    term.shrink = reciprocal(1.0 + alpha * mu)
    term.spread = vlog1p(alpha * mu)
    term.loss = (count + weight * r) * term.spread
    term.score = (count - weight * mu) * term.shrink
    term.fisher = mu * term.shrink
    term.curvature = (weight + alpha * count) * term.fisher * term.shrink
    return term


cdef inline Term poisson_term(vec count, vec weight, vec mu) noexcept nogil:
    """The limit of nb_term as alpha goes to 0."""
    return Term(splat(0.0), weight * mu, count - weight * mu, mu, weight * mu, splat(1.0))


cdef inline vec theta_score(const Term* term, vec weight, vec alpha) noexcept nogil:
    """The derivative by r, apart from the digamma gap."""
    return -(weight * term.spread + alpha * term.score)


cdef inline vec theta_information(const Term* term, vec count, vec weight, vec alpha) noexcept nogil:
    """Minus the second derivative by r, apart from the trigamma gap."""
    cdef vec excess = alpha * term.fisher
    return -alpha * (weight * excess * excess + alpha * count * term.shrink * term.shrink)


cdef inline vec pearson(vec y, vec mu, vec alpha, double min_variance) noexcept nogil:
    return (y - mu) * inverse_sqrt(vmax(splat(min_variance), mu + alpha * mu * mu))
