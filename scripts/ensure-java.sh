#!/bin/sh
# Spark needs Java 17 or 21. Install it where that takes no question; otherwise say how.

has_java() {
    "${JAVA_HOME:+$JAVA_HOME/bin/}java" -version 2>&1 | grep -Eq 'version "(17|21)[."]'
}

has() {
    command -v "$1" >/dev/null 2>&1
}

has_java && exit 0

if has apt-get; then
    install="apt-get update -q && (apt-get install -qy openjdk-17-jre-headless || apt-get install -qy openjdk-21-jre-headless)"
elif has dnf; then
    install="dnf install -y java-21-openjdk-headless"
elif has brew; then
    echo "Spark needs Java 17 or 21. Run: brew install --cask temurin@17" >&2
    exit 1
else
    echo "Spark needs Java 17 or 21. Install it from https://adoptium.net and set JAVA_HOME." >&2
    exit 1
fi

if [ "$(id -u)" = 0 ]; then
    DEBIAN_FRONTEND=noninteractive sh -c "$install"
elif sudo -n true 2>/dev/null; then
    sudo -n env DEBIAN_FRONTEND=noninteractive sh -c "$install"
else
    echo "Spark needs Java 17 or 21. Run: sudo sh -c '$install'" >&2
    exit 1
fi

has_java && exit 0
echo "Spark needs Java 17 or 21. Set JAVA_HOME to one; see /usr/lib/jvm." >&2
exit 1
