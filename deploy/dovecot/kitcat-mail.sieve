# `install`, beside this file, copies it to /etc/dovecot/ and fills in the two settings below.
# After any edit, compile it again: sievec /etc/dovecot/kitcat-mail.sieve
#
# Files a message in the folder that kitcat-mail chose. It runs after the user's own script, and
# only for mail that this left in the inbox. If the folder cannot be made, the mail stays there.
require ["fileinto", "mailbox", "variables"];

# What your IMAP clients see between a folder and its subfolder, since Sieve cannot ask. A dot is
# Dovecot's default for Maildir.
set "separator" ".";
# The prefix of your private namespace, unless it is "INBOX." or "INBOX/", which are found below.
set "prefix" "";

if not header :matches "X-KitCat-Folder" "?*" { stop; }
set "folder" "${0}";
if header :is "X-KitCat-Folder" "INBOX" { stop; }
# One spelling, or a site with a prefix would get both Inbox/Later and INBOX/Later.
if header :matches "X-KitCat-Folder" "INBOX/*" { set "folder" "INBOX/${1}"; }

# Dovecot takes the private namespace's prefix, and nothing like it, for a name of the inbox.
if mailboxexists "INBOX." {
  set "prefix" "INBOX.";
  set "separator" ".";
} elsif mailboxexists "INBOX/" {
  set "prefix" "INBOX/";
  set "separator" "/";
}

# The name with your separator, or else with dots, so that a folder that exists is found even if
# the setting is wrong. Sieve has no loop, but 4 + 2 + 1 slashes make eight levels.
set "s" "${separator}";
if string :is "${s}" "/" { set "s" "."; }
set "other" "${folder}";
if string :matches "${other}" "*/*/*/*/*" { set "other" "${1}${s}${2}${s}${3}${s}${4}${s}${5}"; }
if string :matches "${other}" "*/*/*" { set "other" "${1}${s}${2}${s}${3}"; }
if string :matches "${other}" "*/*" { set "other" "${1}${s}${2}"; }

if mailboxexists "${prefix}${folder}" {
  fileinto "${prefix}${folder}";
} elsif mailboxexists "${prefix}${other}" {
  fileinto "${prefix}${other}";
} elsif mailboxexists "${folder}" {
  # A name in full, as of a folder in a shared namespace.
  fileinto "${folder}";
} elsif not string :is "${separator}" "/" {
  fileinto :create "${prefix}${other}";
} elsif header :matches "X-KitCat-Folder-Nested" "?*" {
  # Maildir++ allows no dot in a new name, so comp.graphics is made as comp/graphics.
  fileinto :create "${prefix}${0}";
} else {
  fileinto :create "${prefix}${folder}";
}
